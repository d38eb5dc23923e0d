"""Train every kind of quotation model on the English and Chinese idioms, and score each on the test file.

Models are kept in a folder, and trained again only when their settings change. Choose settings with
`--score valid`, which never reads a test file.
"""

import argparse
import hashlib
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from digestlab_recommenders import quotes
from digestlab_recommenders.encoding import DEFAULT_MODEL
from digestlab_recommenders.quotes.blending import Blend

ENCODERS = {"en": "sentence-transformers/all-MiniLM-L6-v2", "zh": DEFAULT_MODEL}
# Changes to the defaults, so that each model trains on one CPU core in 45 minutes or less.
SETTINGS = {
    "en": {"paper": "epochs=4 max_tokens=24"},
    "zh": {
        "pretrained": "epochs=1 negatives=32 max_tokens=20 word_dropout=0",
        "paper": "epochs=3 max_tokens=16",
    },
}
MODELS = [kind.value for kind in quotes.Kind]
# The paper's three ablations, as changes to its settings.
ABLATIONS = {
    "no-transformer": "turn_encoder=gru",
    "no-M": "transformation=false",
    "no-mapping-loss": "mapping_weight=0",
}
TABLE = {"en": [*MODELS, *ABLATIONS], "zh": [name for name in MODELS if name != "bert"]}
RIVALS = ("tfidf", "bert", "paper")
IN_BATCHES, ONE_AT_A_TIME = 256, 30


@dataclass(frozen=True)
class Run:
    data: Path
    kept: Path
    language: str
    name: str
    scored: str
    assignments: tuple[str, ...]

    def settings(self) -> quotes.Settings:
        kind = "paper" if self.name in ABLATIONS else self.name
        is_fine_tuned = kind in (quotes.Kind.PRETRAINED, quotes.Kind.PAPER, quotes.Kind.BERT)
        assignments = [
            *([f"encoder={ENCODERS[self.language]}"] if is_fine_tuned else []),
            *SETTINGS[self.language].get(kind, "").split(),
            *ABLATIONS.get(self.name, "").split(),
            *(each.removeprefix(f"{kind}.") for each in self.assignments if each.startswith(f"{kind}.")),
        ]
        return quotes.parse_settings(quotes.Kind(kind), dict(each.split("=", 1) for each in assignments))

    def examples(self, part: str) -> list[quotes.Example]:
        return quotes.read_examples(self.data / "quotes" / f"{self.language}-{part}.jsonl.gz")

    def model(self) -> quotes.QuotationModel:
        settings = self.settings()
        digest = hashlib.sha256(repr(settings).encode()).hexdigest()[:8]
        folder = self.kept / f"{self.language}-{self.name}-{digest}"
        if not folder.exists():
            self.kept.mkdir(parents=True, exist_ok=True)
            checkpoint = folder.with_suffix(".checkpoint")
            began = time.process_time()
            model = quotes.train(settings, self.examples("train"), self.examples("valid"), checkpoint)
            quotes.save_model(model, folder)
            checkpoint.unlink(missing_ok=True)
            print(
                self.language,
                self.name,
                model.card.run,
                f"{time.process_time() - began:.0f} s of CPU",
                flush=True,
            )
        return quotes.load_model(folder)


@dataclass(frozen=True)
class Result:
    card: quotes.ModelCard
    valid_map: float
    ranks: NDArray[np.int64]
    a_second_in_batches: float
    a_second_singly: float


def measure(run: Run) -> dict[tuple[str, str], Result]:
    """The rows of a run, by set and name. A fine-tuned blend gets a second one, for its network alone."""
    model, examples = run.model(), run.examples(run.scored)
    rows = {(run.language, run.name): score(model, model.card.valid.map, examples)}
    if isinstance(model.scorer, Blend) and model.card.run.valid_maps:
        alone = replace(model, scorer=model.scorer.network)
        best_epoch_map = max(model.card.run.valid_maps)
        rows[run.language, f"{run.name}, network alone"] = score(alone, best_epoch_map, examples)
    return rows


def score(model: quotes.QuotationModel, valid_map: float, examples: Sequence[quotes.Example]) -> Result:
    """Scoring comes first, so the quotations' vectors are computed before suggestions are timed."""
    ranks = model.ranks(examples)
    conversations = [example.turns for example in examples[:IN_BATCHES]]
    batched = seconds(lambda: model.suggest(conversations))
    singly = seconds(lambda: [model.suggest([turns]) for turns in conversations[:ONE_AT_A_TIME]])
    return Result(model.card, valid_map, ranks, IN_BATCHES / batched, ONE_AT_A_TIME / singly)


def compare(runs: Sequence[Run], jobs: int) -> None:
    # CUDA doesn't survive a fork.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        results = {row: result for rows in pool.map(measure, runs) for row, result in rows.items()}
    ranks = {row: result.ranks for row, result in results.items()}
    print_row(
        *("Set", "Model", "Valid MAP", "MAP", "P@1", "P@3", "nDCG@5", "Best epoch", "Training"),
        *("Suggestions a second, in batches / singly", *RIVALS),
    )
    for (language, name), result in results.items():
        training = result.card.run
        scores = result.valid_map, *astuple(quotes.summarise(result.ranks))
        print_row(
            language,
            name,
            *(f"{100 * each:.1f}" for each in scores),
            f"{training.best_epoch} of {len(training.valid_maps)}" if training.valid_maps else "–",
            f"{training.seconds:.0f} s, {training.device}",
            f"{result.a_second_in_batches:,.0f} / {result.a_second_singly:,.0f}",
            *(lead(result.ranks, ranks.get((language, rival))) for rival in RIVALS),
        )


def lead(ranks: NDArray[np.int64], rival: NDArray[np.int64] | None) -> str:
    """The lead in MAP, with its paired t-test."""
    test = None if rival is None else quotes.paired_tests(ranks, rival)[0]
    if test is None or test.difference_ci is None:
        return "–"
    low, high = test.difference_ci
    return f"{100 * test.difference:+.1f} [{100 * low:+.1f}, {100 * high:+.1f}], p = {test.p_value:.1g}"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds quotes/.")
    parser.add_argument("kept", type=Path, help="The folder for the trained models.")
    parser.add_argument("--sets", nargs="+", choices=ENCODERS, default=list(ENCODERS))
    parser.add_argument("--models", nargs="+", choices=TABLE["en"], help="Those of the manual.")
    parser.add_argument("--set", nargs="+", default=[], metavar="KIND.NAME=VALUE", help="paper.epochs=5")
    parser.add_argument("--score", choices=["valid", "test"], default="test")
    parser.add_argument("--jobs", type=int, default=1, help="Models trained side by side.")
    options = parser.parse_args()
    runs = [
        Run(options.data, options.kept, language, name, options.score, tuple(options.set))
        for language in options.sets
        for name in options.models or TABLE[language]
    ]
    compare(runs, options.jobs)


if __name__ == "__main__":
    main()
