"""Is this run done, and how did it end?"""
