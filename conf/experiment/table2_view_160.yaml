# @package _global_
# NAVSIM's Table 2: three uncropped cameras, at the default view's scale.
# Prepare the data with view.field_of_view_deg=160 view.width=1440
defaults:
  - navsim
  - _self_

model:
  field_of_view_deg: 160
  shape:
    view_width: 1440
