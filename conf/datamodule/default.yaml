_target_: drivegen.datamodules.datamodule.DriveDataModule
batch_size: 64  # a device
workers: 0  # loading processes a device
preload: false  # true decodes the training scenes once, and keeps them in the device's memory
val_share: 0.1  # of the drives, unless val_data is given
seed: ${seed}
