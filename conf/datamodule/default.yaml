_target_: drivegen.datamodules.datamodule.DriveDataModule
batch_size: 64  # a device
workers: 0  # loading processes a device
val_share: 0.1  # of the drives, unless val_data is given
seed: ${seed}
