<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Maven only fetches the SDK. The test runs the source file with `java`. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>pombo</groupId>
  <artifactId>svix-sdk-test</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>com.svix</groupId>
      <artifactId>svix</artifactId>
      <version>1.99.1</version>
    </dependency>
  </dependencies>
</project>
