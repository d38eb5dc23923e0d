"""A whole analysis from a data frame, with one row a user or several."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from digestlab_analysis.aggregates import Floats, Groups, aggregate
from digestlab_analysis.analyses import Analysis, Weights, analyze_groups, named_metrics
from digestlab_analysis.comparisons import compare_raw
from digestlab_analysis.errors import AnalysisError
from digestlab_analysis.metrics import Metric
from digestlab_analysis.sample_ratio import SAMPLE_RATIO_ALPHA
from digestlab_analysis.sums import Breakdown, break_down, cap_level, capped
from digestlab_analysis.users import refuse_false_id, refuse_repeated_users, require_ids
from digestlab_analysis.verdicts import invalid

if TYPE_CHECKING:
    import pandas as pd

Missing = Literal["zero", "skip"]

MOST_ARMS = 50
MOST_CATEGORIES = 100
MOST_IN_TWO_ARMS = 0.1
"""With a larger share of the users in two arms, those who are left are no longer a fair draw."""
WIDE_GAP = 0.1
"""A relative difference in the share of users with a value, past which less evidence of it is enough."""
UNTOLD = "and it was not said whether a missing value is a zero or is to be skipped"


@dataclass(frozen=True, eq=False)
class _Users:
    """`of_row` holds each row's user, and `arm` each user's index into `arms`."""

    arms: Sequence[str]
    of_row: NDArray[np.intp]
    arm: NDArray[np.intp]

    def totals(self, values: Floats | NDArray[np.bool_]) -> Floats:
        return np.bincount(self.of_row, values, len(self.arm)).astype(np.float64)

    def by_arm(self, chosen: NDArray[np.bool_] | slice = slice(None)) -> dict[str, int]:
        counts = np.bincount(self.arm[chosen], minlength=len(self.arms))
        return dict(zip(self.arms, counts.tolist(), strict=True))


def analyze(
    frame: "pd.DataFrame",
    *,
    arm: str,
    control: object,
    metrics: Sequence[str],
    covariates: Sequence[str] = (),
    weights: Weights | None = None,
    alpha: float = 0.05,
    id: str | None = None,  # noqa: A002
    lower_is_better: Collection[str] = (),
    missing: Missing | None = None,
    without_arms: Collection[object] = (),
    cap: float | None = None,
) -> Analysis:
    """Compare every value of the `arm` column with `control`. The verdict is on the first metric.

    A metric of zeros and ones is a rate, and any other a mean. If the first has empty values, there is no
    verdict unless `missing` says what they mean. A covariate is a number or a category, and must predate the
    treatment; a user who lacks it stays in. `cap` is a quantile, such as 0.999, at which each mean's values
    are capped, in all arms together.

    Given the users' `id` column, a rate is over rows with its variance by user, a mean is of users' totals,
    and users in two arms are left out. Without it, repeated users are refused; `id=""` vouches for the rows.
    """
    named = [arm, *metrics, *covariates, *filter(None, [id])]
    _check_question(frame, named, missing)
    lower_is_better = named_metrics(lower_is_better, metrics)
    frame = frame.reset_index(drop=True)
    labels = frame[arm].astype(str).where(frame[arm].notna(), "")
    kept = rows_in_arms(labels, without_arms, str(control), arm)
    warnings = [f"{np.sum(~kept):,} rows are left out by their arm."] if not kept.all() else []
    arms = arms_in_order([*labels[kept].unique(), *(weights or ())], str(control), arm)
    faults = []
    if id:
        ids = require_ids(frame[id][labels != ""])
        twice = (labels.groupby(ids).transform("nunique") > 1).reindex(frame.index, fill_value=False) & kept
        if crossed := ids[twice].nunique():
            warnings.append(f"{crossed:,} users are in more than one arm, and are left out.")
            if crossed > MOST_IN_TWO_ARMS * (everyone := ids[kept].nunique()):
                faults.append(f"{crossed:,} of the {everyone:,} users are in more than one arm")
        kept &= ~twice
        refuse_false_id(ids[kept], frame[kept].drop(columns=named), labels[kept])
        of_row = ids[kept].factorize()[0]
    else:
        if id is None:
            refuse_repeated_users(frame[kept].drop(columns=named), labels[kept])
        of_row = np.arange(kept.sum())
    frame, codes = frame[kept], labels[kept].map({name: code for code, name in enumerate(arms)})
    users = _Users(arms, of_row, codes.groupby(of_row).first().to_numpy(dtype=np.intp))

    predictors = {
        f"covariate {name} {index}": column
        for name in covariates
        for index, column in enumerate(_predictors(_one_each(frame[name], users)))
    }
    warnings += [
        f"{name} is empty, so nothing is adjusted for it." for name in covariates if frame[name].isna().all()
    ]
    measured = {}
    breakdowns: list[Breakdown] = []
    for name in metrics:
        values = np.nan_to_num(_numbers(frame[name])) if missing == "zero" else _numbers(frame[name])
        metric, groups = _measure(name, values, users, predictors, cap)
        measured[replace(metric, lower_is_better=name in lower_is_better)] = groups
        warnings += _notes(metric, values, users)
        if not metric.is_rate:
            known = users.totals(~np.isnan(values)) > 0
            totals = users.totals(np.nan_to_num(values))[known]
            if cap is not None and (level := cap_level(totals, cap)):
                warnings.append(f"{name} is capped at {level:,.6g} for each user, in all arms alike.")
            parts = break_down(name, capped(totals, cap), users.arm[known], arms, alpha)
            warnings += filter(None, (part.warning for part in parts))
            breakdowns += parts if np.any(totals == 0) else []
        if name == metrics[0] and missing is None and np.isnan(values).any():
            empty = _listed(users.by_arm(users.totals(np.isnan(values)) > 0))
            faults.append(f"{name} is empty for some users ({empty}), {UNTOLD}")
        elif name == metrics[0] and (uneven := _uneven_gaps(metric, values, users)):
            faults.append(uneven)
    analysis = analyze_groups(
        users.by_arm(), measured, list(predictors), weights=weights, alpha=alpha, faults=faults
    )
    if len(of_row) > len(users.arm) and (winner := analysis.verdict.arm):
        metric, groups = next(iter(measured.items()))
        if doubt := _doubt_about_rows(frame, users, metric, groups, winner, alpha):
            analysis = replace(analysis, verdict=invalid([doubt]))
    return replace(analysis, warnings=tuple(warnings), breakdowns=tuple(breakdowns))


def rows_in_arms(labels: "pd.Series", without: Collection[object], control: str, column: str) -> "pd.Series":
    """Which rows stay once the arms `without` are left out. A row with no arm has the label ""."""
    folded = labels.map({label: _folded(label) for label in labels.unique()})
    unwanted = {_folded(str(name)): name for name in ([without] if isinstance(without, str) else without)}
    if _folded(control) in unwanted:
        raise AnalysisError(f"{control!r} is the control, so it can't be left out.")
    for spelling, name in unwanted.items():
        if spelling and not (folded == spelling).any():
            raise AnalysisError(f"No row has {name!r} in {column}, so there is no such arm to leave out.")
    kept = ~folded.isin(unwanted)
    if empty := int((labels[kept] == "").sum()):
        raise AnalysisError(
            f"{column} is empty in {empty:,} rows. Give every user an arm, or leave out the arm ''."
        )
    return kept


def arms_in_order(names: Sequence[str], control: str, column: str) -> list[str]:
    """The distinct `names`, the control first and the others sorted."""
    distinct = sorted(set(names))
    if len(distinct) > MOST_ARMS:
        raise AnalysisError(
            f"{column} has {len(distinct):,} values; an experiment has at most {MOST_ARMS} arms."
        )
    spellings: dict[str, str] = {}
    for name in distinct:
        if (earlier := spellings.setdefault(_folded(name), name)) != name:
            raise AnalysisError(
                f"{column} has both {earlier!r} and {name!r}. If they are one arm, spell it one way."
            )
    control = spellings.get(_folded(control), control)
    if control not in distinct:
        raise AnalysisError(
            f"No row has {control!r} in {column}. Its values: {', '.join(distinct) or 'none'}."
        )
    if len(distinct) == 1:
        raise AnalysisError(f"Every row has {control!r} in {column}, so there is no arm to compare it with.")
    return [control, *(name for name in distinct if name != control)]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{arm} {count:,}" for arm, count in counts.items())


def _check_question(frame: "pd.DataFrame", named: Sequence[str], missing: str | None) -> None:
    for name in named:
        if name not in frame.columns:
            raise AnalysisError(
                f"There is no column {name!r}. The columns: {', '.join(map(str, frame.columns))}."
            )
        if named.count(name) > 1:
            raise AnalysisError(
                f"{name} is named twice. A column is the arm, the id, a metric or a covariate."
            )
    if missing not in (None, "zero", "skip"):
        raise AnalysisError(f"missing must be zero or skip, not {missing!r}.")


def _measure(
    name: str, values: Floats, users: _Users, predictors: dict[str, Floats], cap: float | None
) -> tuple[Metric, Groups]:
    """A user none of whose rows has a value is left out."""
    known = ~np.isnan(values)
    columns = {"total": users.totals(np.nan_to_num(values)), "rows": users.totals(known)}
    is_rate = bool(np.isin(values[known], (0, 1)).all())
    if not is_rate:
        columns["total"] = capped(columns["total"], cap)
    over = "rows" if is_rate and np.any(columns["rows"] > 1) else None
    metric = Metric(name, "total", over, is_rate, may_be_negative=bool(np.any(values < 0)))
    return metric, aggregate(columns | predictors, users.arm, users.arms, columns["rows"] > 0)


def _notes(metric: Metric, values: Floats, users: _Users) -> list[str]:
    notes, rows = [], users.totals(~np.isnan(values))
    if np.any(rows > 1):
        how = "the share of rows with a yes, tested by user" if metric.is_rate else "added up for each user"
        notes.append(f"Users have several rows, so {metric.name} is {how}.")
    if (lacking := rows == 0).any():
        notes.append(f"{metric.name} is missing for {lacking.sum():,} users, who are left out of it.")
    elif empty := np.isnan(values).sum():
        notes.append(f"{metric.name} is missing in {empty:,} rows, which are left out of it.")
    if uneven := _uneven_gaps(metric, values, users):
        notes.append(f"{uneven[0].upper()}{uneven[1:]}, and its difference may not be the arm's doing.")
    return notes


def _uneven_gaps(metric: Metric, values: Floats, users: _Users) -> str | None:
    """Skipping compares like with like only if the arm has no bearing on who has a value."""
    known = users.totals(~np.isnan(values))
    rows = users.totals(np.ones_like(values))
    if np.array_equal(known, rows):
        return None
    # An empty row changes a user's rate, but not their total.
    has = known / rows if metric.is_rate else (known > 0).astype(np.float64)
    share = Metric("has", "has", is_rate=bool(np.isin(has, (0, 1)).all()))
    for each in compare_raw(aggregate({"has": has}, users.arm, users.arms), share):
        is_wide = each.lift is None or abs(each.lift) > WIDE_GAP
        if each.p_value is not None and each.p_value < (0.05 if is_wide else SAMPLE_RATIO_ALPHA):
            return (
                f"the arms differ in how many users lack {metric.name} ({_listed(users.by_arm(has < 1))}), "
                "so those who have it are not alike"
            )
    return None


def _doubt_about_rows(
    frame: "pd.DataFrame", users: _Users, metric: Metric, groups: Groups, winner: str, alpha: float
) -> str | None:
    """Why the winner may only have more rows than the control, or fewer."""
    sign, control = -1 if metric.lower_is_better else 1, users.arms[0]
    if metric.is_rate:
        ahead = sign * (groups[winner].mean("total") - groups[control].mean("total")) > 0
        if ahead and not _wins_by_its_rows(_numbers(frame[metric.name]), users, winner, sign, alpha):
            return None
        return f"{winner} is ahead on {metric.name} for each row, but not for each user"
    copies = frame.duplicated().to_numpy()
    if not copies.any():
        return None
    totals = users.totals(np.nan_to_num(_numbers(frame[metric.name])) * ~copies)
    rows = users.totals(frame[metric.name].notna().to_numpy())
    counted = rows > 0 if sum(group.count for group in groups.values()) < len(rows) else None
    once = compare_raw(aggregate({"total": totals}, users.arm, users.arms, counted), metric, alpha)
    interval = once[users.arms.index(winner) - 1].difference_ci
    if interval and min(sign * limit for limit in interval) > 0:
        return None
    return f"{copies.sum():,} rows are exact copies of others, and without them {winner} is not shown to win"


def _wins_by_its_rows(values: Floats, users: _Users, winner: str, sign: int, alpha: float) -> bool:
    """Whether its users have more rows or fewer, and no better share of their own, as after a bad join."""
    rows = users.totals(~np.isnan(values))
    columns = {"rows": rows, "share": users.totals(np.nan_to_num(values)) / np.maximum(rows, 1)}
    groups, place = aggregate(columns, users.arm, users.arms, rows > 0), users.arms.index(winner) - 1
    count, share = (compare_raw(groups, Metric(name, name, is_rate=False), alpha)[place] for name in columns)
    if count.p_value is None or count.p_value >= SAMPLE_RATIO_ALPHA:
        return False
    return not (share.difference_ci and min(sign * limit for limit in share.difference_ci) > 0)


def _one_each(column: "pd.Series", users: _Users) -> "pd.Series":
    if len(column) == len(users.arm):
        return column
    values = column.groupby(users.of_row)
    if changing := int((values.nunique() > 1).sum()):
        raise AnalysisError(
            f"{column.name} changes between the rows of {changing:,} users. A covariate has one value "
            "a user, from before the experiment."
        )
    return values.first()


def _numbers(column: "pd.Series") -> Floats:
    try:
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise AnalysisError(f"{column.name} must hold numbers: {error}.") from error
    if np.any(np.abs(values) > 1e100):
        raise AnalysisError(f"{column.name} holds a value that is infinite, or too large to square.")
    return values


def _predictors(column: "pd.Series") -> list[Floats]:
    """A number with a mark for where it is missing, or one indicator for each category."""
    if column.dtype.kind in "biuf":
        values = _numbers(column)
        return [np.nan_to_num(values), np.isnan(values).astype(np.float64)]
    labels = column.astype(str).map(_folded, na_action="ignore")
    codes, categories = labels.factorize(use_na_sentinel=False)
    if len(categories) > MOST_CATEGORIES:
        raise AnalysisError(
            f"{column.name} has {len(categories):,} categories; a covariate may have {MOST_CATEGORIES}."
        )
    return [(codes == code).astype(np.float64) for code in range(1, len(categories))]
