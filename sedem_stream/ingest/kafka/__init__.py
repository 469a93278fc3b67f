"""A Kafka topic as a stream to learn or to answer. Nothing else imports confluent-kafka.

`membership` follows the partitions, `messages` reads them as a file's rows are read, and `job`
keeps both going through every failure, for `learning` and for `predicting`.
"""
