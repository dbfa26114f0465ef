"""The embedded mean-teacher trainer: one more host, of DESED_task's shape, that knows no plugin."""
