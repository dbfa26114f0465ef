# A small CRNN that learns in about a minute on two cores. `desed-plugins demo` adds `classes:` and the
# paths. The result works for `desed-plugins train` and for DESED_task's train_sed.py alike.
training:
  batch_size: [6, 3, 6]
  batch_size_val: 24
  const_max: 2
  n_epochs_warmup: 2
  num_workers: 0
  n_epochs: 20
  early_stop_patience: 200
  accumulate_batches: 1
  gradient_clip: 0.
  median_window: 5
  val_thresholds: [0.5]
  n_test_thresholds: 50
  ema_factor: 0.98
  self_sup_loss: mse
  backend: null
  validation_interval: 1
  weak_split: 0.75
  seed: 42
  deterministic: false
  precision: 32
  mixup: soft
  obj_metric_synth_type: intersection
  enable_progress_bar: true
scaler:
  statistic: instance
  normtype: minmax
  dims: [1, 2]
  savepath: null
data:
  net_subsample: 2
opt:
  lr: 0.003
feats:
  n_mels: 48
  n_filters: 1024
  hop_length: 512
  n_window: 1024
  sample_rate: 16000
  f_min: 0
  f_max: 8000
net:
  dropout: 0.
  attention: true
  activation: glu
  n_RNN_cell: 32
  n_layers_RNN: 1
  kernel_size: [3, 3, 3]
  padding: [1, 1, 1]
  stride: [1, 1, 1]
  nb_filters: [8, 24, 48]
  pooling: [[2, 2], [1, 4], [1, 6]]
