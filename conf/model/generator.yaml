_target_: drivegen.models.generator.generator.Generator
vae: Wan-AI/Wan2.1-T2V-1.3B-Diffusers  # a repository or folder with a diffusers video VAE; null uses the small tokenizer
tokenizer:  # the small tokenizer's size
  channels: 24
  width: 128
tokenizer_checkpoint: town_generator  # its weights: a checkpoint of model=tokenizer, or of a generator
time: sun  # its azimuth and elevation; or clock, the local time
sketches: true  # also show the layout as the camera would see it
box_weight: 6  # with sketches, how much more the loss counts where a box is
drop: 0.1  # how often training hides each condition
shared_noise: 0.5  # the share of the noise's variance that is the same in all frames
ema_decay: 0.9995  # 0 keeps no average of the weights
cache_latents: false  # true encodes each clip once, into <data>/cache
optimizer: adam  # or muon
learning_rate: 1e-4
schedule: constant  # or cosine, after a warm-up
shape:
  clip_frames: 17
  clip_height: 128
  clip_width: 128
  width: 1024
  depth: 24
  heads: 16
  window: 4  # tokens a side, each 16 pixels
  local_width: 256  # of the convolutions around the transformer
  condition_width: 512
  condition_depth: 4
  condition_heads: 8
  boxes: 256  # the nearest, a frame; sketches always show all
  segments: 4096
  road_tokens: 128
