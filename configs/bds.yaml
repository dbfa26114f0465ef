# Lin, Bondi and Ghaffarzadegan, section 4.2. The plugin's other defaults are the paper's.
extends: baseline
plugins:
  bds: {pool_after_switch: true}
