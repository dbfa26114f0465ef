"""The splits of a data set, by the names that start their keys in DESED_task's `data:`."""

GROUPS = ("synth", "weak", "unlabeled")
"""Those that the entries of `training.batch_size` draw from."""
TRAINING = ("synth", "strong", "weak", "unlabeled", "real_maestro_train")
VALIDATION = "synth_val"
TESTING = ("test", "real_maestro_val")
ALL_SPLITS = (*TRAINING, VALIDATION, *TESTING, "eval")

SCORED = (VALIDATION, "test")
UNLABELLED = ("unlabeled", "eval")
