_target_: drivegen.models.generator.tokenizer.Tokenizer
channels: 24  # of a latent, which stands for 8 x 8 pixels of 4 frames
width: 128
crop_frames: 9  # training takes this much of each clip
crop_pixels: 64
optimizer: muon  # or adam
learning_rate: 2e-3
schedule: cosine
