"""The paper's BERT baseline: a Bi-LSTM over the turns' CLS states, then a prediction layer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from digestlab_recommenders.quotes.examples import positions
from digestlab_recommenders.quotes.neural.encoders import FineTunedNetwork
from digestlab_recommenders.quotes.neural.network import Context, summarise_turns
from digestlab_recommenders.quotes.neural.tokens import Tokens
from digestlab_recommenders.quotes.settings import BertSettings


class BertNetwork(FineTunedNetwork):
    """Has no M and no quotation encoder: a quotation is only a row of the prediction layer."""

    def __init__(
        self, settings: BertSettings, quotations: Sequence[str], tokens: Tokens, encoder: PreTrainedModel
    ) -> None:
        super().__init__(settings, quotations, tokens, encoder)
        self.conversation = nn.LSTM(encoder.config.hidden_size, settings.hidden_size, bidirectional=True)
        self.dropout = nn.Dropout(settings.dropout)
        self.prediction = nn.Linear(2 * settings.hidden_size, len(quotations))

    def quotation_vectors(self, quotations: Sequence[str]) -> Tensor:
        rows = torch.cat([self.prediction.weight, self.prediction.bias[:, None]], dim=1)
        return rows[positions(quotations, self.quotations)]

    def logits(self, contexts: Sequence[Context], vectors: Tensor) -> Tensor:
        weight, bias = vectors[:, :-1], vectors[:, -1]
        return nn.functional.linear(self._summaries(contexts), weight, bias)

    def loss(self, contexts: Sequence[Context], labels: Tensor) -> Tensor:
        return self.cross_entropy(self.prediction(self._summaries(contexts)), labels.to(self.device))

    def _summaries(self, contexts: Sequence[Context]) -> Tensor:
        turns = self.encode_by_length(
            [turn for context in contexts for turn in context],
            lambda group: self.states(*self.pad_turns(self.tokens.framed(group)))[:, 0],
        )
        return self.dropout(summarise_turns(self.conversation, turns, contexts))
