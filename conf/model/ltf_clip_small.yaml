defaults:
  - ltf_small
  - _self_

# Reads the clip's last frame, so it also runs on generated video. The other settings are model=ltf_small's.
camera: clip
shape:
  view_width: 128
  view_height: 128
