data_split: test
scene_filter:
  _target_: navsim.common.dataclasses.SceneFilter
  _convert_: all
  num_history_frames: 4
  frame_interval: 1
  has_route: true
  max_scenes: null
  num_future_frames: 10
  log_names:
  - 2021.06.01.12.00.00_veh-11_00000_00016
  tokens:
  - 5d62d95400d60f44
  - bad055f2d5464b9d
  - 3eac95d597a97737
  - 6d2274184aded575
