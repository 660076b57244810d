# 3 classes, 178 rows. From scikit-learn.
source: sklearn
id: wine
