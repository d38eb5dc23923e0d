"""Delivery reports and feedback reports, as they come back to a mailbox."""

from uuid import uuid4

ID = uuid4()


def report(kind, fields, returned, returned_as="message/rfc822"):
    return (
        "From: MAILER-DAEMON@example.org\nDate: Mon, 2 Mar 2026 08:30:00 +0000\n"
        f"Content-Type: multipart/report; report-type={kind}; boundary=b\n\n"
        f"--b\n\nAbout your email.\n--b\nContent-Type: message/{kind}\n\n{fields}\n\n"
        f"--b\nContent-Type: {returned_as}\n\nFrom: digest@example.org\n{returned}\n\nOn spam policy\n--b--\n"
    ).encode()


def failure(public_id=ID, address="u0@example.org", action="failed", status="5.1.1", **options):
    fields = f"Reporting-MTA: dns; example.org\n\nFinal-Recipient: rfc822; {address}\n"
    fields += f"Action: {action}\nStatus: {status}"
    return report("delivery-status", fields, f"X-Digestlab-Delivery: {public_id}", **options)


def feedback(public_id, kind="abuse"):
    fields = f"Feedback-Type: {kind}\nVersion: 1\nOriginal-Rcpt-To: u0@example.org"
    return report("feedback-report", fields, f"Message-ID: <{public_id}@example.org>")
