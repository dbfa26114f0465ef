# A small CRNN that learns in a few hundred steps, too few for dropout, mixup or SpecAugment to pay.
# `desed-plugins demo` adds `classes:` and the paths. The result works for `desed-plugins train` and
# for DESED_task's train_sed.py alike.
training:
  batch_size: [7, 5, 2]
  batch_size_val: 24
  const_max: 0.5
  n_epochs_warmup: 2
  num_workers: 0
  n_epochs: 20
  early_stop_patience: 200
  accumulate_batches: 1
  gradient_clip: 0.
  median_window: 3
  val_thresholds: [0.5]
  n_test_thresholds: 50
  ema_factor: 0.95
  self_sup_loss: mse
  backend: null
  validation_interval: 2
  weak_split: 0.9
  seed: 42
  deterministic: false
  precision: 32
  mixup: null
  obj_metric_synth_type: intersection
  enable_progress_bar: true
scaler:
  statistic: instance
  normtype: mean
  dims: [2]
  savepath: null
data:
  net_subsample: 2
opt:
  lr: 0.004
feats:
  n_mels: 48
  n_filters: 1024
  hop_length: 800
  n_window: 1024
  sample_rate: 16000
  f_min: 0
  f_max: 8000
net:
  dropout: 0.
  attention: true
  activation: relu
  n_RNN_cell: 48
  n_layers_RNN: 1
  kernel_size: [3, 3, 3, 3]
  padding: [1, 1, 1, 1]
  stride: [1, 1, 1, 1]
  nb_filters: [12, 24, 48, 64]
  pooling: [[2, 2], [1, 2], [1, 3], [1, 4]]
  specaugm_t_p: 0
  specaugm_f_p: 0
