"""Which runs, in what order, and where?"""
