"""One file or folder per model. `adapters`, `foundation`, `layers` and `loading` serve them."""
