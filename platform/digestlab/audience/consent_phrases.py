"""How other tools, and people, head a column about consent, and what they write in it."""

import re
import unicodedata
from enum import Enum, auto


class Topic(Enum):
    OPT_IN = auto()
    """Yes allows mail."""
    OPT_OUT = auto()
    """Yes forbids mail, and no allows it."""
    OBSTACLE = auto()
    """Yes forbids mail. No isn't consent: an address that never bounced may still be unwilling."""
    TRACE = auto()
    """Has a value only for those who left or bounced: the date, the reason, the campaign."""
    TALLY = auto()
    """Holds mishaps, such as soft bounces. Whether they stop the mail is the team's to say."""
    STATUS = auto()
    """May be about mail, or about anything else."""
    STATE = auto()
    """As often a part of an address."""
    UNCLEAR = auto()
    """Is about mail, and doesn't show which way a yes points."""
    MENTION = auto()
    """Names mail. It may as well hold a domain or a count, so only a yes or a no is asked about."""
    OTHER = auto()
    ELSEWHERE = auto()
    """Is about another channel, or holds links."""


class Meaning(Enum):
    YES = auto()
    NO = auto()
    SILENT = auto()
    UNKNOWN = auto()


def _phrases(text: str) -> frozenset[str]:
    return frozenset(phrase.strip() for phrase in text.split(","))


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})\b")


# Headers. These are sought in a header without its spaces, since DONOTEMAIL shows none.
_OPT_OUT = re.compile(
    r"unsub|opt(ed|s|ing)?out|do(no|n)t(contact|e?mail|send|market|solicit)|^dn[ce](reason|date)?$"
    r"|^no(e?mail|contact|newsletter|marketing)|b(lo|la)c?klist|denylist|e?mails?(disabled|blocked)"
    r"|desabonn|desinscri|nep(as|lus)(contacter|ecrire|envoyer|e?mailer|solliciter|demarcher)|listenoire"
    r"|stoppub|abgemeldet|abmeld"
)
_OBSTACLE = re.compile(
    r"bounce|complain|spam|suppress|undeliver|invalide?mail|e?mailinvalid|bade?mail|quarantin|^clean(ed|time|camp)"
    r"|^(is)?deleted|plainte|rebond|npai"
)
_OBJECTION = re.compile(
    r"opposition|refus|withdr[ae]w|revoked|retrait|donot|nepas|neplus|cannot|listerouge|robinson|injoignable"
    r"|^(is|est|datede|dateof)?(radie|radiation|resili|decede|deces|deceased|death|dead$|onhold|baja$)"
    r"|^(is)?(removed|paused|muted?|stop|stopped)(at|on|date)?$|gdprerase"
)
_MENTION = re.compile(r"mail|courriel|digest|abonn|envoy|envoi|notif|lettre|joignable")
_OPT_IN = re.compile(
    r"subscribed|opt(ed)?in(?!g)|^newsletters?$|^infolettre$|e?mailable|contactable|^abonnee?s?$"
    r"|^subscribe$|^marketable|sollicitable"
    r"|(accepte?s?|allows?|receives?|wants|can|okto|consent(ement)?|permission|abonnee?|inscrite?)(to|ala|aux)?"
    r"(les|la)?(e?mail|marketing|newsletter|contact|digest)|(e?mail|marketing|newsletter)s?(consent|permission|allowed|ok$)"
)
_ABOUT_MAIL = re.compile(
    r"consent|permission|newsletter|infolettre|gdpr|rgpd|deliverab|mailinglist|einwillig"
    r"|(e?mail|contact|communication|marketing)s?(pref|valid|verif|confirm|enabled)|autoris"
    r"|(send|receive|recevoir|stop|exclude|pasde)\w*(mail|digest)|^marketing$|^emailmarketing$|^e?mailing$"
    r"|recevoir|^(weekly|send)?digest$|^e?mails$|^communications?$|^promo(tion)?s?$"
    r"|^(accord|agreed?|subs?)$"
)
_STATUS = _words(
    r"status|statut|etat|subscription|subscriber|abonnement|inscrite?|active|actif|inactive|inactif|enabled"
    r"|disabled|blocked|bloquee?|banned|suspended|archived|confirmed|excluded?"
    r"|(subscriber|member|account|email) state"
)
_MAIL = _words(r"e ?mails?|mail|courriels?|newsletters?")
_ELSEWHERE = _words(r"sms|fax|calls?|phone|telephone|whatsapp|push|postal|cookies?|tracking|track")
_LINK = _words(r"url|token|ip")
_NOT_MAIL = _words(
    r"id|type|plan|tier|source|name|channel|price|amount|paid|paying|premium|stripe|payment|paiement|billing"
    r"|marital|matrimonial|civil|relationship|employment|lead|deal|order|commande|tax|clean|legal|juridique"
    r"|active subscription|last active"
)
_WHEN = _words(r"at|on|date|time|timestamp|since|le|depuis")
_DETAIL = _words(r"reason|motif|raison|campaign|comments?")
_TALLY = _words(r"soft|count|number|nb|nombre|total|rate|score|bounces|complaints|rebonds|emails bounced")
_NEGATED = re.compile(
    r"\b(?<!do )(not|non|never|jamais|sans|without|no(?! (e ?mail|mail|contact|news|market)))\b"
)

# Values.
_TRUE = _phrases("1, 1.0, true, t, yes, y, on, oui, o, vrai, ja, si, x, checked, ✓, ✔")
_FALSE = _phrases("0, 0.0, false, f, no, n, off, non, faux, nein, unchecked")
_BLANK = _phrases("n/a, na, #n/a, nan, nat, null, none, -, 0000-00-00, 0000-00-00 00:00:00")
_WILLING = _phrases(
    "subscribed, opted in, opt in, optin, granted, consented, abonne, abonnee, inscrit, inscrite"
)
_LIVE = _phrases(
    "active, actif, enabled, confirmed, confirme, confirmee, valid, valide, verified, deliverable, ok, "
    "accepted, accepte, mailable, marketing contact"
)
_UNWILLING = _phrases(
    "unsubscribe, unsub, optout, opt out, dnc, cleaned, bounced, bounce, hard bounce, hard bounced, "
    "hardbounce, complained, complaint, spam, junk, suppressed, undeliverable, not subscribed, "
    "nonsubscribed, non subscribed, never subscribed, non abonne, non abonnee, non inscrit, non inscrite, "
    "plainte, npai, desabonnement, desinscription, liste noire, non marketing contact"
)
_HALTED = _phrases(
    "inactive, inactif, disabled, blocked, bloque, bloquee, denied, declined, refused, refuse, refusee, "
    "revoked, withdrawn, unconfirmed, pending, en attente, transactional, archived, deleted, "
    "invalid, invalide"
)
_PLANS = _phrases("paid, free, comped, trial, trialing, premium, customer, client, payant, gratuit")
_REFUSAL = _words(
    r"unsubscribed|opted out|do not (contact|e ?mail|mail)|b(lock|lack)listed|desabonnee?s?|desinscrite?s?"
    r"|ne p(as|lus) contacter"
)
_NEVER = _phrases("never, none, jamais, aucun, aucune, stop, stopped, paused, muted, cancelled, canceled")
_GONE = re.compile(
    r"^(removed|deceased|decedee?|radiee?|liste rouge|stop pub)$|\b(to be|please) removed?\b|\bremove me\b"
    r"|\bne plus (envoyer|ecrire|recevoir)|\bne (souhaite|veut) p(as|lus) (recevoir|etre contact)"
    r"|\bno (more )?(e ?mails|newsletters?)\b(?! (open|click|sent|read|receiv))"
    r"|\bnot to be (e ?mailed|contacted)|\bstop (e ?mail|sending)"
    r"|\b(opt ?out|unsubscribe|do ?not ?(contact|e?mail))\b(?!\W*(false|0|no|null)\b)"
)
# Brevo lists the channels that a contact is subscribed to, and those that are blocked.
_CHANNEL = r"(?:email|sms|whatsapp|push)(?: (?:marketing|transactional))?"
_CHANNELS = re.compile(rf"""\[(?:['"]?{_CHANNEL}['"]?,? ?)*\]""")
_DATE = re.compile(
    r".*\b(\d{4}-\d\d-\d\d|\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}|[a-z]{3,9}\.? (\d+,? )?\d{4})|1\d{9}"
)

# Finds, in any column and quickly, the few cells that `meaning` may have something to say about.
SUSPECT = (
    r"(?i)unsub|opt.{0,3}out|do.not|listed|d[eé]s(abonn|inscri)|contacter|cleaned|bounce|complain|subscribed"
    r"|remove|deceased|d[eé]c[eé]d|radi[eé]|rouge|stop.pub|ne.plus|donot"
    r"|plainte|npai|ne.(souhaite|veut)|no.(more.)?(e.?mails|newsl)|not.to.be|stop.(e.?mail|send)"
)


def spelling(text: str) -> str:
    """In lower case and without accents. "Opted_Out." is "opted out"."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", text[:500]) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z])[_-]+(?=[a-z])", " ", bare.casefold().replace("(e)", ""))
    return " ".join(spaced.split()).rstrip(". ")


def topic_of(header: str) -> Topic:
    words = " ".join(re.findall(r"[^\W_]+", spelling(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))))
    joined = words.replace(" ", "")
    if _LINK.search(words) or (_ELSEWHERE.search(words) and not _MAIL.search(words)):
        return Topic.ELSEWHERE
    opt_out = _OPT_OUT.search(joined)
    if opt_out or _OBSTACLE.search(joined):
        if _NEGATED.search(words) or _ELSEWHERE.search(words):
            return Topic.UNCLEAR
        if _TALLY.search(words):
            return Topic.TALLY
        if _DETAIL.search(words) or _WHEN.fullmatch(words.split()[-1]):
            return Topic.TRACE
        return Topic.OPT_OUT if opt_out else Topic.OBSTACLE
    if _OBJECTION.search(joined):
        return Topic.TALLY
    otherwise = Topic.MENTION if _MENTION.search(joined) else Topic.OTHER
    if _NOT_MAIL.search(words):
        # "Consent source" only describes consent, but "Lead consent" may be it.
        describes = _NOT_MAIL.fullmatch(words.split()[-1])
        is_about_mail = _OPT_IN.search(joined) or _ABOUT_MAIL.search(joined)
        return Topic.UNCLEAR if is_about_mail and not describes else otherwise
    if words == "state":
        return Topic.STATE
    if _OPT_IN.search(joined):
        return Topic.UNCLEAR if _NEGATED.search(words) or _ELSEWHERE.search(words) else Topic.OPT_IN
    if _ABOUT_MAIL.search(joined):
        return Topic.UNCLEAR
    return Topic.STATUS if _STATUS.search(words) or joined.endswith("status") else otherwise


def meaning(topic: Topic, word: str) -> Meaning:
    """What a value, in its `spelling`, says under a header of that topic."""
    if not word or word in _BLANK or word.startswith("http") or topic is Topic.ELSEWHERE:
        # Elsewhere "none" is a missing value, but as an answer to "Newsletter?" it may be a no.
        may_refuse = word == "none" and topic in (Topic.OPT_IN, Topic.UNCLEAR, Topic.MENTION)
        return Meaning.UNKNOWN if may_refuse else Meaning.SILENT
    if topic is Topic.MENTION and any(word in each for each in (_TRUE, _FALSE, _NEVER, _HALTED, _UNWILLING)):
        return Meaning.UNKNOWN
    if topic in (Topic.OTHER, Topic.MENTION):
        is_suspect = _REFUSAL.search(word) or (word in _UNWILLING and re.search(SUSPECT, word))
        return Meaning.UNKNOWN if is_suspect or _GONE.search(word) else Meaning.SILENT
    if word in _UNWILLING or _REFUSAL.fullmatch(word):
        return Meaning.NO
    if topic is Topic.STATE:
        return Meaning.UNKNOWN if word in _HALTED | {"cancelled", "canceled"} else Meaning.SILENT
    if word in _WILLING:
        return Meaning.YES
    return _by_topic(topic, word)


def _by_topic(topic: Topic, word: str) -> Meaning:
    """For the words that mean nothing without their header."""
    if topic is Topic.OPT_IN and _CHANNELS.fullmatch(word):
        return Meaning.YES if re.search(r"email(?! trans)", word) else Meaning.NO
    if topic is Topic.OPT_OUT and _CHANNELS.fullmatch(word):
        return Meaning.NO if "email" in word else Meaning.YES
    if topic is Topic.TRACE:
        return Meaning.SILENT if word in _FALSE else Meaning.NO
    if topic is Topic.TALLY:
        return Meaning.SILENT if word in _FALSE else Meaning.UNKNOWN
    if topic in (Topic.OPT_OUT, Topic.OBSTACLE):
        if word in _FALSE:
            return Meaning.YES if topic is Topic.OPT_OUT else Meaning.SILENT
        return Meaning.NO if word in _TRUE or _DATE.match(word) else Meaning.UNKNOWN
    if word in _HALTED or (topic is Topic.OPT_IN and word in _FALSE):
        return Meaning.NO
    if word in _LIVE or (topic is Topic.OPT_IN and word in _TRUE):
        return Meaning.YES
    if _DATE.match(word) or (topic is Topic.STATUS and word in _PLANS):
        return Meaning.SILENT
    return Meaning.UNKNOWN
