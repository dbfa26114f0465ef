# What holds for all recipes of a paper. `recipe report` lays its tables and figures out from this, and
# `check` takes its data, convention and deviation. A `labels` digest is that of SplitFacts.
rct:
  title: Random Consistency Training (Shao, Loweimi and Li, 2022)
  data: &desed
    name: DESED
    classes: [Alarm_bell_ringing, Blender, Cat, Dishes, Dog, Electric_shaver_toothbrush, Frying, Running_water,
              Speech, Vacuum_cleaner]
    training: {synth: 10000, weak: 1578, unlabeled: 14412}
    test_sets:
      validation: {clips: 1168, labels: "db8a7d185399"}
      public_eval: {clips: 692}
  # The version that its baseline pins.
  convention: psds_eval-0.3
  # The authors' three released runs span 0.010 and 0.027, and three draws span 1.693 deviations on average.
  deviation: {psds1: 0.0059, psds2: 0.0159}
  tables:
    - title: "Table 1: ablation"
      against: [rct_baseline]
      rows:
        Baseline: rct_baseline
        + Vanilla mixup: rct_vanilla_mixup
        + Hard mixup: rct_hard_mixup
        + Random warping: rct_random_warping
        + ICT consistency: rct_ict_consistency
        + Self-consistency: rct
    - title: "Table 2: other semi-supervised strategies"
      against: [rct_baseline]
      rows: {Baseline: rct_baseline, SCT: rct_sct, ICT: rct_ict, ICT + SCT: rct_ict_sct, RCT: rct}
    - title: "Table 3: the submissions to DCASE 2021"
      rows: {CRNN (baseline): rct_baseline, CRNN + RCT: rct_ensemble}
      quoted:
        FBCRNN + MLFL: {validation: {psds1: 0.401, psds2: 0.597}}
        CRNN + IPL: {validation: {psds1: 0.407, psds2: 0.653}}
        CRNN + DA: {validation: {psds1: 0.419, psds2: 0.638}}
        CRNN + HeavyAug: {validation: {psds1: 0.434, psds2: 0.639}}
        RCRNN + NS: {validation: {psds1: 0.451, psds2: 0.679}}
        SKUnit + ICT/SCT: {validation: {psds1: 0.454, psds2: 0.671}}
  figures:
    - {title: "Figure 2: the largest magnitude", recipe: rct_figure2, x: random_warp.d_max, against: rct_baseline}
    - {title: "Figure 3: the loss on strong validation labels", recipe: rct_figure3}

bds:
  title: Background Domain Switch (Lin, Bondi and Ghaffarzadegan, 2023)
  data: *desed
  # The paper names no version, and its baseline asks for 0.4 or newer.
  convention: psds_eval-0.5
  # The paper's bound on all its deviations.
  deviation: {psds1: 0.02, psds2: 0.02}
  tables:
    - title: "Table 1: the 2022 baseline"
      against: [bds_baseline, bds_strong_aug]
      rows:
        Baseline: bds_baseline
        StrongAug: bds_strong_aug
        Baseline + BDS: bds
        Baseline + Bi-BDS: bds_bi
        StrongAug + BDS: bds_strong_aug_bds
        StrongAug + Bi-BDS: bds_strong_aug_bi
    - title: "Table 2: FDY-SED"
      against: [bds_fdy_baseline]
      rows: {FDY-SED: bds_fdy_baseline, FDY-SED + BDS: bds_fdy, FDY-SED + Bi-BDS: bds_fdy_bi}
  figures:
    - {title: "Figure 4a: the threshold", recipe: bds_figure4_threshold, x: bds.threshold}
    - {title: "Figure 4b: the start", recipe: bds_figure4_start, x: bds.start_fraction}
    - {title: The shortest segment, recipe: bds_figure4_length, x: bds.min_duration_s}

esc10:
  title: The real-audio benchmark of desed_plugins
  data:
    name: the ESC-10 benchmark
    classes: [Baby_cry, Chainsaw, Clock_tick, Dog_bark, Person_sneeze, Rooster]
    training: {synth: 600, weak: 300, unlabeled: 1200}
    test_sets:
      matched: {clips: 600, labels: "dd2be393234e"}
      mismatched: {clips: 600, labels: "dfb963164270"}
  convention: psds_eval-0.5
  # Pooled over all rows and both test sets.
  deviation: {psds1: 0.034, psds2: 0.086}
  tables:
    - title: Soundscapes of ESC-10
      against: [esc10_baseline, esc10_baseline_processed]
      rows:
        Baseline: esc10_baseline
        Baseline, three times the steps: esc10_long
        Baseline in bf16: esc10_bf16
        rct: esc10_rct
        bds: esc10_bds
        bi_bds: esc10_bi_bds
        rct,bds: esc10_rct_bds
        Baseline, post-processed: esc10_baseline_processed
        Preset, without post-processing: esc10_preset_raw
        Preset: esc10_preset
