defaults:
  - command
  - source: openscene
  - _self_

clips: true  # false writes only what scoring needs, and reads no sensor file
render: false  # true renders the source's map and boxes in place of its own sensors
clip:
  frames: 17  # at 10 Hz, ending at the scene's moment
  width: 128
  height: 128
  camera: front  # or front_left, left, rear_left, and the same on the right
  quality: 95  # of the JPEG
view:  # TransFuser's stitched cameras; view=null leaves them out
  width: 1024
  height: 256
  field_of_view_deg: 140  # or 60, 160, 240
  lossless: true
lidar:  # its histogram, and the targets on the same grid; lidar=null leaves them out
  range_m: 32
  pixels_per_m: 4
workers: null  # processes; null is one a core
ray: null  # auto or HOST:PORT spreads the work over that Ray cluster
