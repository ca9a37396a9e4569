"""Train a part-of-speech tagger, and test it on the last fifth of the sentences.

python tag_sequences.py                   # simulated text
python tag_sequences.py treebank.conllu   # your CoNLL-U file, which may be gzipped
"""

import sys

import numpy as np

from suite import SuiteError, graphs, prob
from suite.core.files import readable
from suite.core.text import decode, opened

WORDS = {
    "DET": "the a this that every",
    "ADJ": "old light quiet fast green open",
    "NOUN": "light watch train river plan fish window dog",
    "VERB": "watch train plan fish open light sees follows",
    "ADV": "quietly fast often slowly",
    "PUNCT": ".",
}
GRAMMAR = {
    "DET": {"ADJ": 0.4, "NOUN": 0.6},
    "ADJ": {"ADJ": 0.2, "NOUN": 0.8},
    "NOUN": {"VERB": 0.55, "NOUN": 0.1, "PUNCT": 0.35},
    "VERB": {"DET": 0.6, "ADV": 0.3, "NOUN": 0.1},
    "ADV": {"PUNCT": 1},
    "PUNCT": {"PUNCT": 1},
}


def simulated():
    """Sentences as lists of (word, tag), in which many words can take two tags or three."""
    rng = np.random.default_rng(0)
    walks = prob.MarkovChain(GRAMMAR).simulate(30, "DET", runs=400, rng=rng).groupby("run")["state"]
    tags = [[*(tag for tag in walk if tag != "PUNCT"), "PUNCT"] for _, walk in walks]
    return [[(str(rng.choice(WORDS[tag].split())), tag) for tag in sentence] for sentence in tags]


def read_conllu(path):
    """The same, from the columns FORM and UPOS."""
    with opened(file := readable(path)) as stream:
        text = decode(stream.read(), file)
    sentences = [[]]
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.split("\t")
        if not line.strip():
            sentences.append([])
        elif not line.startswith("#") and len(cells) != 10:
            raise SuiteError(f"Line {number} of {file} doesn't have the ten tab-separated columns of CoNLL-U.")
        elif cells[0].isdigit():  # Not a comment, a range such as 3-4, or an empty node such as 5.1.
            sentences[-1].append((cells[1], cells[3]))
    return [sentence for sentence in sentences if sentence]


def features(words):
    """What the tagger may know about each word. Change these to suit your task."""
    lower = ["<start>", *(word.lower() for word in words), "<end>"]
    return [
        {
            "bias": 1,
            "word": lower[at],
            "before": lower[at - 1],
            "after": lower[at + 1],
            "ending before": lower[at - 1][-2:],
            "ending after": lower[at + 1][-2:],
            "capital": word[:1].isupper() and at > 1,
            "capitals": word.isupper(),
            "digit": any(map(str.isdigit, word)),
            "hyphen": "-" in word,
            **{f"last {n}": lower[at][-n:] for n in (1, 2, 3, 4)},
            **{f"first {n}": lower[at][:n] for n in (1, 2, 3)},
        }
        for at, word in enumerate(words, 1)
    ]


try:
    sentences = read_conllu(sys.argv[1]) if len(sys.argv) > 1 else simulated()
    if len(sentences) < 5:
        raise SuiteError(f"Holding out a fifth takes five sentences or more, and there are {len(sentences)}.")
    inputs = [features([word for word, _ in sentence]) for sentence in sentences]
    tags = [[tag for _, tag in sentence] for sentence in sentences]
    cut = len(sentences) * 4 // 5
    tagger = graphs.ChainCRF.fit(inputs[:cut], tags[:cut])
    result = tagger.evaluate(inputs[cut:], tags[cut:])
    print(tagger, "", result, "", "The last sentence, with the probability of each tag given:", sep="\n")
    beliefs = tagger.marginals(inputs[-1])
    for at, ((word, _), tag) in enumerate(zip(sentences[-1], tagger.predict(inputs[-1:])[0], strict=True)):
        print(f"  {word:<16}{tag:<8}{beliefs.loc[at, tag]:.2f}")
    print(f"Wrote {result.report('tag_sequences.html')}")
except SuiteError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
