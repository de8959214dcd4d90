_target_: lightning.Trainer
devices: 1  # more share out the scenes
precision: 32-true  # 16-mixed and bf16-mixed are quicker, and change the plans a little
