"""The agent behind `demo`: it surveys a folder of text files and writes down its findings."""
