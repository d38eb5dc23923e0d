from digestlab.jobs.registry import chore
from digestlab.preferences.confirmations import mail_confirmations
from digestlab.preferences.sign_ups import forget_old_sign_ups

chore(seconds=5)(mail_confirmations)
chore(seconds=3600)(forget_old_sign_ups)
