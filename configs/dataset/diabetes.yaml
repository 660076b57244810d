# Regression, 442 rows. From scikit-learn.
source: sklearn
id: diabetes
