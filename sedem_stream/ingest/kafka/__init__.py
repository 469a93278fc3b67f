"""A Kafka topic as a stream to learn or to answer. Nothing else imports confluent-kafka.

`membership` follows the partitions, `places` knows where it stands in them, and `messages` reads
them as a file's rows are read. `job` keeps those going through every failure, for `learning` and
for `predicting`.
"""
