"""The short way to read plain numbers gives the answers, indexes and refusals of the general way."""

import numpy as np
import pandas as pd
import pytest

from suite import em
from suite.core.errors import SuiteError
from suite.em.rows import plain

TABLE = pd.DataFrame([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]], columns=[4, -1, 2])
SPREADS = [np.eye(12) + 0.3, 2 * np.eye(12)]
PARAMETERS = {
    "one": {"means": [0, 3], "covariances": [1, 2]},
    "wide": {"means": [np.zeros(12), np.ones(12)], "covariances": SPREADS, "columns": list("abcdefghijkl")},
    "numbered": {"means": [[0, 0, 0], [1, 2, 3]], "covariances": [np.eye(3)] * 2},
    "counts": {"rates": [[1, 2, 3], [4, 5, 6]], "columns": ["a", "b", "c"]},
    "labels": {"probabilities": TABLE},
    "spelled": {"probabilities": TABLE.set_axis(["4.0", "-1", "02"], axis=1)},
    "mixed": {"means": [0, 3], "covariances": [1, 2], "rates": [1, 5], "probabilities": TABLE},
}
ODD = [np.nan, np.inf, -np.inf, 1e100, -1.1e100, 1e200, -1, 0.5, 7, 2**40]


def some_cells(model, stream):
    rows = int(stream.choice([1, 2, 30, 30, 30]))
    cells = stream.choice([4, 2], (rows, len(model.columns))).astype(float)
    measures = len(model._layout.measures)
    whole = stream.random() < 0.5
    cells[:, :measures] += 0 if whole else stream.normal(size=(rows, measures))
    for _ in range(stream.choice([0, 0, 1, 2])):
        cells[stream.integers(rows), stream.integers(cells.shape[1])] = stream.choice(ODD)
    with np.errstate(all="ignore"):
        return cells.astype(stream.choice(["f8", "f4", "i8", "i8", "i1", "u1"] if whole else ["f8", "f8", "f4"]))


def some_frame(cells, names, stream):
    rows = len(cells)
    frame = pd.DataFrame(cells, columns=names, copy=bool(stream.integers(2)))
    index = [
        pd.RangeIndex(rows),
        pd.Index(stream.integers(5, size=rows), name=names[0]),
        pd.date_range("2024-01-01", periods=rows, name="day"),
        pd.MultiIndex.from_arrays([["x"] * rows, range(rows)], names=["p", None]),
    ]
    frame.index, last = index[stream.integers(4)], names[-1]
    changes = [
        lambda: frame,
        lambda: frame,
        lambda: frame.iloc[::-1, ::-1],
        lambda: frame.assign(note="text"),
        lambda: frame.assign(**{last: 2}),
        lambda: frame.assign(**{last: True}),
        lambda: frame.assign(**{last: "2"}),
        lambda: frame.astype({last: "category"}),
        lambda: frame.assign(**{last: pd.Categorical.from_codes(stream.integers(-1, 2, rows), [2, 4])}),
        lambda: frame.astype({last: "Float64"}),
        lambda: frame.rename(columns=lambda x: int(x) if x.isdigit() else f" {x.upper()}"),
        lambda: frame.drop(columns=last),
        lambda: frame.set_index(last) if cells.dtype != "f4" else frame,
        lambda: pd.concat([frame, frame[[last]]], axis=1),
        lambda: frame[:0],
        lambda: frame[last],
    ]
    return changes[stream.integers(len(changes))]()


def some_input(model, stream):
    cells = some_cells(model, stream)
    if stream.random() < 0.5:
        return some_frame(cells, list(model.columns), stream)
    masked = np.ma.masked_equal(cells.astype(float), 2)
    forms = [cells, cells, np.asfortranarray(cells), cells[::2], cells[:, 0], cells[:, 0].tolist(), cells[:0], masked]
    return forms[stream.integers(len(forms))]


def some_sequences(model, stream):
    if stream.random() < 0.3:
        return some_input(model, stream), {}
    cells = some_cells(model, stream)
    if stream.random() < 0.5:
        return np.array_split(cells, stream.integers(1, 4)), {}
    units = stream.choice([[5, 3, 9], [0, 1, 2], [10**12, -4, 0]])[np.sort(stream.integers(3, size=len(cells)))]
    frame = pd.DataFrame(cells, columns=model.columns)
    frame = frame.assign(unit=stream.permutation(units) if stream.random() < 0.3 else units)
    frame["when"] = stream.permutation(len(cells)) // stream.choice([1, 1, 2])
    return frame, {"sequence": "unit"} | ({"time": "when"} if stream.random() < 0.3 else {})


def outcome(call, data, options):
    try:
        return call(data, **options)
    except SuiteError as error:
        return type(error), str(error)


def assert_same_both_ways(call, data, options, monkeypatch):
    """Returns whether the short way was taken."""
    taken, checked = [], plain._checked
    with monkeypatch.context() as patch:
        patch.setattr(plain, "_checked", lambda *given: taken.append(found := checked(*given)) or found)
        short = outcome(call, data, options)
        patch.setattr(plain, "_checked", lambda *_: None)
        patch.setattr("suite.em.rows.sequences._firsts", lambda *_: None)
        general = outcome(call, data, options)
    if isinstance(general, pd.DataFrame):
        pd.testing.assert_frame_equal(short, general, check_exact=True)
    elif isinstance(general, pd.Series):
        pd.testing.assert_series_equal(short, general, check_exact=True)
    else:
        assert short == general
    return any(taken)


@pytest.mark.parametrize("kind", PARAMETERS)
def test_a_mixture_answers_and_refuses_alike(kind, monkeypatch):
    model, stream = em.Mixture.of([0.4, 0.6], **PARAMETERS[kind]), np.random.default_rng(0)
    calls = [model.labels, model.responsibilities, model.log_density] * 50
    assert sum(assert_same_both_ways(call, some_input(model, stream), {}, monkeypatch) for call in calls) > 10


@pytest.mark.parametrize("kind", PARAMETERS)
def test_an_hmm_answers_and_refuses_alike(kind, monkeypatch):
    model, stream = em.HMM.of([0.4, 0.6], [[0.9, 0.1], [0.3, 0.7]], **PARAMETERS[kind]), np.random.default_rng(1)
    calls = [model.viterbi, model.filter, model.smooth, model.log_likelihood] * 25 + [model.forecast] * 12
    assert sum(assert_same_both_ways(call, *some_sequences(model, stream), monkeypatch) for call in calls) > 10


def test_large_tables_are_read_alike_and_left_as_they_were(monkeypatch):
    model, cells = em.Mixture.of([0.4, 0.6], **PARAMETERS["wide"]), np.random.default_rng(0).normal(size=(45_000, 12))
    cells[44_000, 3] = np.nan
    before, frame = cells.copy(), pd.DataFrame(cells, columns=model.columns, copy=False)
    for data in (cells, np.asfortranarray(cells), frame, frame.copy(), frame.assign(c=1), frame.assign(note="x")):
        assert assert_same_both_ways(model.log_density, data, {}, monkeypatch)
    assert np.array_equal(cells, before, equal_nan=True)


def test_marks_for_an_empty_cell_still_count():
    values = np.random.default_rng(0).normal(size=50)
    model = em.fit_mixture(values, k=1, missing=[-99]).model
    assert model.log_density(np.array([-99.0, np.nan])).tolist() == [0, 0]


@pytest.mark.parametrize("kind", [">f8", ">f4", ">i4"])
def test_big_endian_numbers_give_the_same_fit(kind):
    x = (100 * em.Mixture.of([0.5, 0.5], means=[0, 9], covariances=[1, 1]).sample(200, rng=0)[["value"]]).round()
    swapped = x.to_numpy().astype(kind)
    expected = em.fit_mixture(x, 2, rng=0)
    for table in (swapped, pd.DataFrame(swapped, columns=["value"])):
        fit = em.fit_mixture(table, 2, rng=0)
        assert fit.log_likelihood == pytest.approx(expected.log_likelihood)
        assert fit.model.labels(table).tolist() == expected.model.labels(x).tolist()
