"""The agent behind `demo`: it surveys a folder of text files and keeps notes."""
