# Binary, 569 rows. From scikit-learn.
source: sklearn
id: breast_cancer
