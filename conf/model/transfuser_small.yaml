defaults:
  - transfuser
  - _self_

# Trains from nothing on two cores. The other settings are model=transfuser's.
field_of_view_deg: null
pretrained: false
optimizer: muon
learning_rate: 3e-3
schedule: cosine
shape:
  view_width: 256
  view_height: 64
  lidar_pixels: 64
  backbone: resnet10t
  backbone_channels: [16, 32, 64, 96]
  fusion_layers: 1
  fusion_dropout: 0
  decoder_width: 64
  decoder_layers: 2
  decoder_heads: 4
  decoder_reads_view: true
  plan_unit_m: 4
  agents: 8
  bev_channels: 16
