"""The study of Bandaru, Ng and Deb (2014): its classifiers and its protocol."""
