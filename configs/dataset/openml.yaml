# Any OpenML dataset, with its default target: set dataset.id.
defaults: [_table, _self_]

source: openml
id: null
server: null # $TABBENCH_OPENML_SERVER, or else openml.org
cache_dir: null # $TABBENCH_CACHE_DIR, or else the user's cache folder
timeout: 20 # seconds of silence after which a download fails
