# OpenML-CTR23: regression tasks. OpenML suite 353.
id: 353
