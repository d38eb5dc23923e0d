from digestlab.bounces.reports import forget_old_receipts
from digestlab.jobs.registry import chore
from digestlab.sending.dispatch.refusals import end_rests

chore(seconds=24 * 3600)(forget_old_receipts)
chore(seconds=3600)(end_rests)
