"""TF-IDF, an autoencoder with a code of three, two principal components, logistic regression.

The article gives those four steps and the loss. The sizes and the schedule here are ours.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from torch import nn

Points = NDArray[np.float32]
Labels = NDArray[np.bool_]

TERMS, HIDDEN, CODE, COMPONENTS = 2_000, 128, 3, 2
# Trained for longer, the code follows length less closely, and the score falls.
EPOCHS, BATCH = 5, 128


class Method:
    def __init__(self, texts: Sequence[str], attacks: Labels, seed: int) -> None:
        """Only the last step sees the labels."""
        # Rows scaled to unit length do not reach the article's score: the code needs to see how long a prompt is.
        self._terms = TfidfVectorizer(max_features=TERMS, norm=None, dtype=np.float32).fit(texts)
        self._encoder = _train_encoder(self._features(texts), seed)
        self._pca = PCA(COMPONENTS, random_state=seed).fit(self.codes(texts))
        # Four in five rows are attacks, which would otherwise buy recall with precision.
        self._classifier = LogisticRegression(class_weight="balanced").fit(self.components(texts), attacks)

    def codes(self, texts: Sequence[str]) -> Points:
        with torch.inference_mode():
            batches = (texts[start : start + BATCH] for start in range(0, len(texts), BATCH))
            return torch.cat([self._encoder(self._features(batch)) for batch in batches]).numpy()

    def components(self, texts: Sequence[str]) -> Points:
        return np.asarray(self._pca.transform(self.codes(texts)))

    def flags(self, texts: Sequence[str]) -> Labels:
        return np.asarray(self._classifier.predict(self.components(texts)))

    def _features(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(self._terms.transform(texts).toarray())


def _train_encoder(features: torch.Tensor, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    width = features.shape[1]
    # The code is linear, because behind a ReLU its three units often die.
    encoder = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CODE))
    autoencoder = nn.Sequential(encoder, nn.Linear(CODE, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, width))
    optimiser = torch.optim.Adam(autoencoder.parameters(), fused=True)
    for _ in range(EPOCHS):
        for batch in torch.split(torch.randperm(len(features)), BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(nn.functional.mse_loss(autoencoder(features[batch]), features[batch]))
            optimiser.step()
    return encoder.eval()
