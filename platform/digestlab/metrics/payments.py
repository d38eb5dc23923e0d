"""What a shop's export says of each payment: its amount and currency, and whether it went through."""

import re
from enum import StrEnum
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from digestlab.errors import InputError
from digestlab.files.cells import cell_batches
from digestlab.files.columns import ColumnContext, ValueType, fold, shorten
from digestlab.files.currencies import (
    CURRENCY,
    as_words,
    in_hundredths,
    marks_in_cells,
    marks_in_header,
)
from digestlab.files.numbers import AMOUNT
from digestlab.files.options import UnsettledError
from digestlab.files.reader import TableReader
from digestlab.files.values import BOOLEAN, map_distinct


class Status(StrEnum):
    PAID = "paid"
    PARTLY_REFUNDED = "partly refunded"
    PENDING = "pending"
    FAILED = "failed or cancelled"
    REFUNDED = "refunded"


_WORDS = {
    Status.PAID: "paid succeeded success successful completed complete captured settled confirmed approved "
    "fulfilled shipped delivered ok done active wcprocessing paye payee reussi termine terminee bezahlt",
    Status.PARTLY_REFUNDED: "partiallyrefunded partlyrefunded partialrefund",
    Status.PENDING: "pending pendingpayment onhold unpaid authorized authorised uncaptured incomplete open "
    "draft checkoutdraft ready billed pastdue due requirespaymentmethod requiresaction requirescapture "
    "requiresconfirmation enattente",
    Status.FAILED: "failed failure declined denied blocked error rejected canceled cancelled void voided "
    "expired abandoned uncollectible trash echoue echouee annule annulee",
    Status.REFUNDED: "refunded fullyrefunded reversed chargeback chargedback rembourse remboursee",
}
_MEANINGS = {word: status for status, words in _WORDS.items() for word in words.split()}
_NOT_COUNTED = (Status.PENDING, Status.FAILED, Status.REFUNDED)
_WITHOUT_CENTS = ("JPY", "KRW", "VND", "CLP", "¥", "₩")

_ABOUT_MONEY = re.compile(
    r"(?i)amount|total|price|revenue|value|gross|sales|spen[dt]|cost|earning|montant|prix|betrag|umsatz"
    r"|\b(amt|net|sum|paid|payment|charge|fee|mrr|arr|ltv|gmv)\b"
)
_ABOUT_STATUS = re.compile(
    r"(?i)^(?!.*(fulfil|ship|deliver|subscri)).*(stat(us|e|ut)|outcome|result|[ée]tat|^paid$)"
)
_NUMBER = rf"^[-+−(]*({CURRENCY})?[-\s\pZ]*\d[\d\s\pZ.,']*({CURRENCY})?\)?$"
_PRICE = rf"^[^.,]*\d[.,]\d\d$|{CURRENCY}"


def _meaning(cell: str) -> Status | None:
    word = fold(cell)
    return _MEANINGS.get(word) or _MEANINGS.get(word.removeprefix("wc"))


def _statuses(cells: pa.Array, context: ColumnContext) -> pa.Array:
    own_words = context.settle(_own_words) if cells.null_count < len(cells) else {}
    return map_distinct(cells, lambda cell: own_words.get(fold(cell)) or _meaning(cell), pa.string())


def _own_words(context: ColumnContext) -> dict[str, Status]:
    """The words whose meaning depends on the rest of the column."""
    cells = {cell for _, cells in context.scan() for cell in cells.drop_null().unique().to_pylist()}
    words, header = set(map(fold, cells)) - set(map(fold, STATUS.blanks)), fold(context.full_header)
    own: dict[str, Status] = {}
    if header.endswith("paid"):
        own |= dict.fromkeys(("true", "yes", "1"), Status.PAID)
        own |= dict.fromkeys(("false", "no", "0"), Status.PENDING)
    # At Stripe the money has yet to come. In WooCommerce it has, and the parcel has yet to leave.
    if "succeeded" in words:
        own["processing"] = Status.PENDING
    elif "order" in header or words & {"completed", "onhold"}:
        own["processing"] = Status.PAID
    if words and not any(word in own or _meaning(word) for word in words):
        raise UnsettledError(
            f"“{context.header}” may say which conversions went through, but “{shorten(min(cells))}” is not "
            "understood. Write paid, pending, failed or refunded there.",
            "If every row counts, add --column status=",
            "If every row counts, choose “Don't read it” for status under Columns.",
        )
    return own


def _money(cells: pa.Array, context: ColumnContext) -> pa.Array:
    amounts = AMOUNT.parse(cells, context)
    return pc.divide(amounts, 100.0) if in_hundredths(context.full_header) else amounts


def _refunds(cells: pa.Array, context: ColumnContext) -> pa.Array:
    if context.settle(_is_yes_or_no):
        return pc.if_else(BOOLEAN.parse(cells, context), float("inf"), 0.0)
    return pc.abs(_money(cells, context))


def _is_yes_or_no(context: ColumnContext) -> bool:
    return fold(context.full_header) in ("refunded", "isrefunded") and all(
        BOOLEAN.parse(cells, context).null_count == cells.null_count for _, cells in context.scan()
    )


STATUS = ValueType("understood. Write paid, pending, failed or refunded", _statuses)
MONEY = ValueType("a number", _money)
REFUNDED = ValueType("an amount", _refunds)
"""How much was given back. A yes is all of it."""


def unit_of_values(reader: TableReader) -> dict[str, Any]:
    """Raises if a column that would go unread seems to hold the values, or to say that some don't count."""
    header, at = reader.grid.header, reader.positions.get("value")
    chosen, others = reader.options.columns, reader.other_positions
    amounts = others if at is None and "value" not in chosen else []
    statuses = [each for each in others if _ABOUT_STATUS.match(header[each]) and "status" not in chosen]
    marks = set() if at is None else marks_in_header(header[at])
    for batch in cell_batches(reader.grid):
        if at is not None:
            marks |= marks_in_cells(batch.column(at))
        for each in amounts:
            _ask_if_amounts(header[each], batch.column(each).drop_null())
        for each in statuses:
            _ask_if_statuses(header[each], batch.column(each).drop_null())
    return {"marks": " ".join(sorted(marks)), "in_cents": at is not None and in_hundredths(header[at])}


def _ask_if_amounts(header: str, cells: pa.Array) -> None:
    numbers = cells.filter(pc.match_substring_regex(cells, _NUMBER))
    named = _ABOUT_MONEY.search(as_words(header)) or marks_in_header(header) or in_hundredths(header)
    if len(numbers) and (named or pc.any(pc.match_substring_regex(numbers, _PRICE)).as_py()):
        raise UnsettledError(
            f"No column was found for value, so each would be 0, but “{shorten(header)}” looks like money.",
            "Say which holds it with --column value=HEADER, or that none does with --column value=",
            "Under Columns, choose the one that holds it, or “Don't read it”.",
        )


def _ask_if_statuses(header: str, cells: pa.Array) -> None:
    denials = ("false", "no") if fold(header) == "paid" else ()
    values = cells.unique().to_pylist()
    if cell := next(
        (cell for cell in values if _meaning(cell) in _NOT_COUNTED or fold(cell) in denials), None
    ):
        raise UnsettledError(
            f"“{shorten(header)}” has “{shorten(cell)}”, so it may say which conversions went through.",
            "Say which column does with --column status=HEADER, or that none does with --column status=",
            "Under Columns, choose the one that does, or “Don't read it”.",
        )


def settled(frame: pd.DataFrame) -> pd.DataFrame:
    """Values less what was refunded, and each row's status as it bears on counting."""
    if (
        frame["in_cents"].any()
        and (frame["currency"].str.upper().isin(_WITHOUT_CENTS) | frame["marks"].isin(_WITHOUT_CENTS)).any()
    ):
        raise InputError(
            "The values are headed as cents, in a currency that has none. Give whole units, headed value."
        )
    back = frame["refunded"].fillna(0.0).where(frame["value"].fillna(0.0) >= 0, 0.0)
    whole = (back > 0) & (back >= frame["value"].fillna(float("inf")))
    status = frame["status"].mask((back > 0) & (frame["status"] == Status.PARTLY_REFUNDED))
    status = status.mask(whole & ~status.isin(_NOT_COUNTED), Status.REFUNDED.value)
    netted = (back > 0) & ~whole
    value = frame["value"].mask(netted, (frame["value"] - back).round(6))
    # A cancellation whose status is "cancelled" did happen.
    for word, names in ((Status.FAILED, "cancel|churn|fail|declin|abandon"), (Status.REFUNDED, "refund")):
        status = status.mask((status == word) & frame["name"].str.contains(names).astype(bool))
    return frame.drop(columns=["refunded", "in_cents"]).assign(
        value=value, netted=netted, status=status.fillna(Status.PAID.value)
    )
