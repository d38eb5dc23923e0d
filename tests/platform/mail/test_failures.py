from base64 import b64encode
from email import message_from_string

import pytest

from digestlab.mail.failures import failures_in

DAEMON = "From: MAILER-DAEMON@example.org\nTo: digest@example.org\n"
COPY = "\nReturn-Path: <digest@example.org>\nTo: ann@example.org\nSubject: Unknown user\n\nHi\n"


def reasons(text):
    return {each.address: each.reason for each in failures_in(message_from_string(text))}


def group(name, status, diagnostic, action="failed"):
    return (
        f"Final-Recipient: rfc822; {name}@example.org\nAction: {action}\nStatus: {status}\n"
        f"Diagnostic-Code: smtp; {diagnostic}\n"
    )


GROUPS = [
    group("ann", "5.1.1", "550 No such user"),
    group("bob", "5.2.2", "552 Full"),
    group("cy", "2.0.0", "250 OK", "delivered"),
]
STANDARD = (
    "Content-Type: multipart/report; report-type=delivery-status; boundary=b\n\n--b\n\nSorry.\n--b\n"
    "Content-Type: message/delivery-status\n\nReporting-MTA: dns; example.org\n\n{}\n--b--\n"
)


@pytest.mark.parametrize(
    "body",
    [
        STANDARD.format("\n".join(GROUPS)),
        STANDARD.format("".join(GROUPS)),
        "\nThe details:\n\n" + "\n".join(GROUPS),
        "\n<ann@example.org>:\nNo mailbox of that name (#5.1.1)\n\n<bob@example.org>:\nOver quota\n" + COPY,
        "X-Failed-Recipients: ann@example.org,\n bob@example.org\n\n  ann@example.org\n    550 Unknown user\n"
        "  bob@example.org\n    mailbox is full\n" + COPY,
    ],
)
def test_each_recipient_is_judged_alone(body):
    assert reasons(DAEMON + body) == {"ann@example.org": "no-such-user", "bob@example.org": "mailbox-full"}


@pytest.mark.parametrize(
    ("notice", "reason"),
    [
        ("It didn't reach ann@example.org.", "unknown"),
        ("It didn't arrive.", "unknown"),
        ("Address not found: ann@example.org\n\n550 5.7.1 Listed at a DNSBL", "blocked"),
        ("ann@example.org may have taken it for spam, or be full.\n\n550 5.1.1 No", "no-such-user"),
        (
            "ann@example.org\n after MAIL FROM:<a@example.org>:\n 550 No such domain",
            "sender-refused",
        ),
    ],
)
def test_the_reply_outranks_the_prose_and_the_returned_email_counts_for_nothing(notice, reason):
    assert reasons(f"{DAEMON}\n{notice}\n{COPY}") == {"ann@example.org": reason}


def test_a_notice_is_read_in_its_own_character_set():
    body = b64encode("ann@example.org 宛先不明です".encode("shift_jis")).decode()
    head = "Content-Type: text/plain; charset=shift_jis\nContent-Transfer-Encoding: base64\n"
    assert reasons(f"{DAEMON}{head}\n{body}\n") == {"ann@example.org": "no-such-user"}


def test_a_persons_reply_condemns_nobody():
    reply = "From: ann@example.org\nSubject: Away\n\nMy old address does not exist. Ask bob@example.org.\n"
    assert reasons(reply) == {}
