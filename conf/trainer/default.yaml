_target_: lightning.Trainer
max_epochs: 100
max_steps: -1  # -1 is no limit
devices: 1  # more run as DDP
num_nodes: 1  # more need torchrun or srun
precision: 32-true  # or 16-mixed, as NAVSIM trains, or bf16-mixed; auto is that where the hardware has it
accumulate_grad_batches: 1
gradient_clip_val: null
check_val_every_n_epoch: 1
log_every_n_steps: 10
# Any other argument of Lightning's Trainer: +trainer.limit_train_batches=100
