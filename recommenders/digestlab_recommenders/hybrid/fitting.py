"""Learning `hybrid`'s space and weights from the past, by rehearsing digests on its latest documents."""

from dataclasses import asdict, dataclass, fields
from datetime import datetime, timedelta
from typing import Self

import numpy as np

from digestlab_recommenders.arrays import Floats, Integers, moment
from digestlab_recommenders.corpus import Corpus
from digestlab_recommenders.documents import Part
from digestlab_recommenders.hybrid.rehearsals import REHEARSAL_CANDIDATES, REHEARSALS, Stage
from digestlab_recommenders.hybrid.settings import HybridSettings
from digestlab_recommenders.hybrid.signals import Signal
from digestlab_recommenders.hybrid.space import Space
from digestlab_recommenders.hybrid.timing import TIMING_SIGNALS
from digestlab_recommenders.hybrid.weights import PRIOR, fit_weights, proven_weights
from digestlab_recommenders.interface import State
from digestlab_recommenders.users import Users
from digestlab_recommenders.vectors import DocumentVectors

MAX_DOCUMENTS = 20_000
HALF_LIVES = (np.inf, 365.0, 90.0, 21.0)
# In log-likelihood: a half-life has to be clearly better than a longer one to be chosen.
HALF_LIFE_MARGIN = 2.0


@dataclass(frozen=True)
class Model:
    """All that `hybrid` learns."""

    space: Space
    # A row for a short history and one for a long one, in the order of `Signal`. A few reads say little of
    # a user, so other signals may serve them best. Each user gets a blend of the two rows.
    weights: Floats
    half_life_days: float
    # For a real send: a row more, for `reader_types`, and columns more, for `TIMING_SIGNALS` and then for
    # likeness to what the user passed over. An arm frozen by release 1 has none, and ranks as it did.
    send_weights: Floats | None = None

    def as_state(self) -> State:
        return asdict(self.space) | {
            "weights": self.weights,
            "half_life_days": np.array([self.half_life_days]),
            **({} if self.send_weights is None else {"send_weights": self.send_weights}),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        space = Space(*(state[field.name] for field in fields(Space)))
        return cls(space, state["weights"], float(state["half_life_days"][0]), state.get("send_weights"))


def fit_model(settings: HybridSettings, corpus: Corpus, users: Users, before: datetime) -> Model | None:
    """None when nothing was published before that time."""
    users = users.before(before)
    documents = _documents_to_learn_from(settings, corpus, users, before)
    if not len(documents):
        return None
    vectors = DocumentVectors(corpus, settings.encoder, Part.TITLE).of(documents)
    space = Space.learn(vectors, users.matrix(len(corpus))[:, documents])
    held_out = min(len(documents) // 3, REHEARSALS * REHEARSAL_CANDIDATES)
    if not held_out:
        return Model(space, PRIOR, np.inf, _untimed(PRIOR))
    stage = Stage(corpus, users, documents, vectors, held_out)
    cold, half_life = _cold_weights(stage)
    window = timedelta(days=settings.window_days)
    return Model(space, cold, half_life, _send_weights(stage, cold, half_life, before, window))


def _documents_to_learn_from(
    settings: HybridSettings, corpus: Corpus, users: Users, before: datetime
) -> Integers:
    """The latest articles and those read, whose titles a ranking encodes anyway. Oldest first."""
    known = corpus.published_at < moment(before)
    is_article = known & corpus.is_of(settings.article_kinds)
    # A catalog whose kinds all go by other names still has titles to learn from.
    articles = np.flatnonzero(is_article if is_article.any() else known)
    articles = articles[np.argsort(corpus.published_at[articles], kind="stable")]
    useful = np.isin(articles, users.reads.document)
    useful[-REHEARSALS * REHEARSAL_CANDIDATES :] = True
    return articles[useful][-MAX_DOCUMENTS:]


def _cold_weights(stage: Stage) -> tuple[Floats, float]:
    """The weights and the half-life that best predict who read the latest documents."""
    rehearsals = list(stage.cold_starts())
    lists = [[stage.score(each, life) for each in rehearsals] for life in HALF_LIVES]
    best = int(np.argmin([fit_weights(each)[1] + HALF_LIFE_MARGIN * step for step, each in enumerate(lists)]))
    alone = [np.roll(PRIOR, signal, axis=1) for signal in Signal]
    return proven_weights(lists[best], PRIOR, alone), HALF_LIVES[best]


def _send_weights(
    stage: Stage, cold: Floats, half_life: float, before: datetime, window: timedelta
) -> Floats:
    """Fitted on the team's own site, and then moved by its digests' clicks, as far as there are any."""
    untimed = _untimed(cold)
    popular = np.zeros_like(untimed)
    popular[: len(cold), len(Signal) : len(Signal) + 2] = -0.5, 1  # By age and readers alone.
    possible = [stage.score(each, half_life) for each in stage.possible_sends(before, window)]
    weights = proven_weights(possible, untimed, [untimed, popular])
    real = [stage.score(each, half_life) for each in stage.real_sends(window)]
    return fit_weights(real, weights)[0] if real else weights


def _untimed(cold: Floats) -> Floats:
    return np.pad(cold, ((0, 1), (0, len(TIMING_SIGNALS) + 1)))
