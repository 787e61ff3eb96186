"""The engine inside this process: a client of libcalopipe's public interface."""
