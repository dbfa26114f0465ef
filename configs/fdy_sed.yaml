# The BDS paper's Table 2: FDY-SED as released. What only its own script has is in hosts/fdy_sed.yaml.
extends: bds
net: {backbone: fdy_crnn}
