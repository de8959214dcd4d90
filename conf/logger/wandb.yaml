_target_: lightning.pytorch.loggers.WandbLogger
project: drivegen
entity: null
name: null  # null is the name of `out`
group: null  # null groups the jobs of a sweep under the name of its `out`
offline: false  # true sends nothing, and leaves <out>/wandb for `wandb sync`
