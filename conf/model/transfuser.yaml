_target_: drivegen.models.planners.transfuser.planner.TransFuser
latent: false  # true learns a latent in place of LiDAR, which is LTF
camera: view  # the stitched cameras; or clip, the last frame of the front camera's clip
field_of_view_deg: 140  # a dataset with another view is refused; null takes any
ego_status: [command, velocity, acceleration]
poses: 8  # or 10, for 5 s
pretrained: true  # training starts the camera's encoder from timm's ImageNet weights
optimizer: adam  # or muon
learning_rate: 1e-4
schedule: constant  # or cosine, after a warm-up
plan_weight: 10
presence_weight: 10  # with box_weight=0, 0 leaves detection out
box_weight: 1
bev_weight: 10  # 0 leaves segmentation out
shape:
  view_width: 1024  # inputs of another size are resized
  view_height: 256
  lidar_pixels: 256  # a side of the histogram
  lidar_range_m: 32  # a dataset with another range is refused
  backbone: resnet34  # a convolutional timm model, for both encoders
  backbone_channels: null  # four widths, to narrow a ResNet
  pixels_per_token: 32
  fusion_layers: 2
  fusion_heads: 4
  fusion_dropout: 0.1
  decoder_width: 256
  decoder_layers: 3
  decoder_heads: 8
  decoder_reads_view: false  # true lets the decoder attend to the camera's features too
  plan_unit_m: 1  # of the plan head's outputs; with a larger one, a short run reaches far poses sooner
  agents: 30
  bev_channels: 64
