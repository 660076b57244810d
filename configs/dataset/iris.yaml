# 3 classes, 150 rows. From scikit-learn.
source: sklearn
id: iris
