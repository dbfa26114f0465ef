# Public forks, and what a user would put into each one's own config beside small sizes and their data.
# `{folder}` is the test's own.
Audias-UAM/audias-dcase-task4:
  commit: d571d36
  script: recipes/dcase2022_task4_baseline/train_sed.py
  config: confs/default.yaml
dongYoun2/dcase-2022-challenge-task4:
  commit: 614abcb
  script: recipes/dcase2022_task4_baseline/train_sed.py
  config: confs/system1.yaml
  needs: [speechbrain]
  output_flags: [--save_path, ., --exp_name, exp]
  network: recipes/dcase2022_task4_baseline/local/models/fdcrnn.py
  changes: {scheduler: {params: {n_epochs_warmup: 0.5}}}
tanmayy24/FMSG-NTU_DCASE_2022_Task_4:
  commit: e59c2ac
  script: recipes/dcase2022_task4_baseline/train_stage_two_s_1.py
  config: confs/sed_stage_two_s_1.yaml
  network: desed_task/nnet/FDY_CRNN.py
  changes: {data: {pseudo_unlabeled_tsv: "{folder}/pseudo.tsv"}}
dbenitog/DESED_task:
  commit: f5c7070
  script: recipes/dcase2023_task4_baseline/train_sed.py
  config: confs/default.yaml
  needs: [ipdb]
  changes: {log_dir: "{folder}/exp"}
Audio-WestlakeU/ATST-SED:
  commit: 7ebf531
  script: train/train_stage1.py
  config: confs/stage1.yaml
  needs: [einops]
  network: desed_task/nnet/CRNN_e2e.py
  pretrained: {module: desed_task.nnet.atst.audio_transformer, name: FrameASTModel, prefix: encoder.encoder.}
  changes:
    # Its second front end cuts off 80 dB under the batch's peak, so only a clip alone is like one in `predict`.
    training: {batch_size_val: 1}
    ultra: {atst_init: "{folder}/pretrained.ckpt"}
    data: {strong_val_tsv: "{data[strong_tsv]}", strong_val_dur: "{folder}/strong_durations.tsv"}
frednam93/FilterAugSED:
  commit: 7f0e55c
  script: main.py
  config: configs/config_updated_filtaug.yaml
  network: utils/model.py
frednam93/MDFD-SED:
  commit: 31edde4
  script: main.py
  config: configs/config_MDFDbest.yaml
  network: utils/model.py
  changes:
    # Its code reads trainweak_withstrong, which its configs lack.
    training: {test_only: false, trainweak_withstrong: false, real_strong: true}
    DYCRNN: {n_filt: [11, 22, 22, 22, 22, 22, 22]}
