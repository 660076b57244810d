# 10 classes, 1,797 rows. From scikit-learn.
source: sklearn
id: digits
