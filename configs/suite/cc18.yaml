# OpenML-CC18: classification tasks. OpenML suite 99.
id: 99
