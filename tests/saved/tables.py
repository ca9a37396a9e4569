import pandas as pd

from suite.data import Encoder

TABLE = pd.DataFrame({"plan": ["free", "paid", "none", "free"] * 5, "spend": [x / 4 for x in range(20)]})
SAMPLES = {"encoder": (lambda: Encoder.fit(TABLE, bins=3, missing="none"), lambda x: x.codes(TABLE).to_numpy().ravel())}
