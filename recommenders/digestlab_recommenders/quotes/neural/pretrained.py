"""The paper's transformation on a fine-tuned encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from digestlab_recommenders.quotes.neural.encoders import FineTunedNetwork
from digestlab_recommenders.quotes.neural.network import Context, mapping_loss
from digestlab_recommenders.quotes.neural.passages import Passage, mean_state, pooled
from digestlab_recommenders.quotes.neural.tokens import Tokens, Turn
from digestlab_recommenders.quotes.scorer import QueryAttention
from digestlab_recommenders.quotes.settings import PretrainedSettings


class PretrainedNetwork(FineTunedNetwork):
    """Scores a quotation by the cosine between its own vector and M applied to the context's.

    The encoder reads the turns as one passage, with its mask token where the quotation goes. The context's
    vector joins the state of that token, the query's mean state and the passage's. A quotation's vector is
    its text's mean state, so no weight belongs to any one quotation and a new one is ranked like the rest.
    """

    settings: PretrainedSettings

    def __init__(
        self,
        settings: PretrainedSettings,
        quotations: Sequence[str],
        tokens: Tokens,
        encoder: PreTrainedModel,
    ) -> None:
        super().__init__(settings, quotations, tokens, encoder)
        encoder.set_attn_implementation("eager")  # The fused kernels keep their weights from `attend`.
        size = encoder.config.hidden_size
        self.dropout = nn.Dropout(settings.dropout)
        self.transformation = nn.Linear(3 * size, size, bias=False)
        with torch.no_grad():  # Training starts from the encoder's own idea of similarity.
            self.transformation.weight.copy_(torch.eye(size).repeat(1, 3) / 3)
        self._known = self.tokens.turns(quotations, self.turn_limit)

    def quotation_vectors(self, quotations: Sequence[str]) -> Tensor:
        return self._encode_quotations(self.tokens.turns(quotations, self.turn_limit))

    def logits(self, contexts: Sequence[Context], vectors: Tensor) -> Tensor:
        return self._similarity(self._mapped(contexts), vectors)

    def loss(self, contexts: Sequence[Context], labels: Tensor) -> Tensor:
        # A long list of quotations is sampled, since each one has to be encoded at every step.
        negatives = torch.randperm(len(self._known))[: self.settings.negatives]
        candidates, columns = torch.cat([labels, negatives]).unique(return_inverse=True)
        right = columns[: len(labels)].to(self.device)
        vectors = self._encode_quotations([self._known[index] for index in candidates.tolist()])
        mapped = self._mapped(contexts)
        recommendation = self.cross_entropy(self._similarity(mapped, vectors), right)
        return recommendation + self.settings.mapping_weight * mapping_loss(mapped, vectors[right])

    def attend(self, contexts: Sequence[Context], vector: Tensor) -> list[QueryAttention]:
        """Word attention is what the gap pays each token, averaged over the heads and the layers."""
        passages = [self._passage(context) for context in contexts]
        ids, present = self.tokens.pad([passage.ids for passage in passages], self.device)
        output = self.encoder(input_ids=ids, attention_mask=present, output_attentions=True)
        affinities = self._similarity(self._map(output.last_hidden_state, present, passages), vector[None])
        attention = torch.stack([layer.float().mean(dim=1) for layer in output.attentions]).mean(dim=0)
        return [
            QueryAttention(affinity, turn.spans, weights[passage.gap, 1 : 1 + len(turn.ids)].tolist())
            for (turn,), passage, affinity, weights in zip(
                contexts, passages, affinities[:, 0].tolist(), attention, strict=True
            )
        ]

    def length(self, context: Context) -> int:
        return min(super().length(context), self.turn_limit + 3)

    def _passage(self, context: Context) -> Passage:
        return Passage.of(context, self.tokens.special, self.turn_limit)

    def _mapped(self, contexts: Sequence[Context]) -> Tensor:
        passages = [self._passage(context) for context in contexts]
        ids, present = self.pad_turns([passage.ids for passage in passages])
        return self._map(self.states(ids, present), present, passages)

    def _map(self, states: Tensor, present: Tensor, passages: Sequence[Passage]) -> Tensor:
        return normalize(self.transformation(self.dropout(pooled(states, present, passages))).float())

    def _encode_quotations(self, quotations: Sequence[Turn]) -> Tensor:
        def mean_states(group: Sequence[Turn]) -> Tensor:
            ids, present = self.tokens.pad(self.tokens.framed(group), self.device)
            return mean_state(self.states(ids, present), present)

        return normalize(self.encode_by_length(quotations, mean_states).float())

    def _similarity(self, mapped: Tensor, vectors: Tensor) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):  # bfloat16 is too coarse to rank cosines.
            return self.settings.scale * mapped @ vectors.T
