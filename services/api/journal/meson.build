api_sources += files(
  'idempotency.c',
  'journal.c',
  'ledger.c',
  'operation.c',
  'presence.c',
  'timing.c',
  'waiter.c',
)
