_target_: lightning.pytorch.loggers.CSVLogger
name: logs  # curves go to <out>/logs/version_0/metrics.csv, and after a resume to version_1
